// Sorts and hashes until it is killed, under known Rust names.
use std::collections::HashMap;

mod shop {
    #[inline(never)]
    pub fn sort_prices(seed: u64) -> Vec<u64> {
        let mut prices: Vec<u64> = (0..20000u64).map(|i| (i * 7919 + seed) % 10007).collect();
        prices.sort();
        prices
    }
}

fn main() {
    let mut counts = HashMap::new();
    loop {
        for price in shop::sort_prices(counts.len() as u64) {
            *counts.entry(price).or_insert(0u64) += 1;
        }
    }
}
