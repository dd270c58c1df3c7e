// Sorts and hashes for a while, under known Rust names.
use std::collections::HashMap;
use std::time::Instant;

mod shop {
    #[inline(never)]
    pub fn sort_prices(seed: u64) -> Vec<u64> {
        let mut prices: Vec<u64> = (0..20000u64).map(|i| (i * 7919 + seed) % 10007).collect();
        prices.sort();
        prices
    }
}

fn main() {
    let (start, mut counts) = (Instant::now(), HashMap::new());
    while start.elapsed().as_millis() < 1000 {
        for price in shop::sort_prices(counts.len() as u64) {
            *counts.entry(price).or_insert(0u64) += 1;
        }
    }
    println!("{}", counts.len());
}
