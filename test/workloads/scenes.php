<?php
// scenes.php SECONDS [SCENE]...: in each scene, prints the callers that PHP itself sees, and then burns CPU time.
// The scenes after `SCENES` are run only by name.
namespace Shop;

define('SECONDS', (float)$argv[1]);

function now() {
  $usage = getrusage();
  return $usage['ru_utime.tv_sec'] + $usage['ru_stime.tv_sec'] + ($usage['ru_utime.tv_usec'] + $usage['ru_stime.tv_usec']) / 1e6;
}

function burn() {
  for ($finish = now() + SECONDS, $sum = 0; now() < $finish;)
    for ($i = 0; $i < 100000; $i++) $sum += $i % 7;
  return $sum;
}

// An entry has a function, and the line of its caller. Those outside a fiber belong to whoever resumed it.
function leaf() {
  $entries = [...debug_backtrace(DEBUG_BACKTRACE_IGNORE_ARGS), ['function' => '{main}']];
  $frames = [];
  for ($i = 1; $i < count($entries) && ($entries[$i]['class'] ?? '') != 'Fiber'; $i++) {
    $class = isset($entries[$i]['class']) ? explode("\0", $entries[$i]['class'])[0] . '::' : '';
    array_unshift($frames, [$class . $entries[$i]['function'], $entries[$i - 1]['line'] ?? 0]);
  }
  echo json_encode($frames), "\n";
  return burn();
}

trait Priced {
  function total() { return leaf(); }
}

class Cart {
  use Priced;
  function __construct($is_slow = false) { $is_slow && leaf(); }
  static function open() { return (new static)->total(); }
  function größe() { return leaf(); }
  function __get($name) { return leaf(); }
  function __call($name, $arguments) { return leaf(); }
}

class Basket extends Cart {
  function total() { return parent::total(); }
}

function methods() {
  Basket::open();
  $cart = new Cart(true);
  $cart->größe();
  $cart->no_such_property;
  $cart->no_such_method();
  (new class { function nameless() { leaf(); } })->nameless();
}

function closures() {
  $outer = function () {
    (fn() => leaf())();
  };
  $outer();
}

function through_c() {
  array_map('Shop\leaf', [1]);
  preg_replace_callback('/a/', fn() => leaf(), 'a');
}

function inner_generator() { yield leaf(); yield leaf(); }
function middle_generator() { yield from inner_generator(); }
function outer_generator() { yield from middle_generator(); }
function generators() {
  foreach (inner_generator() as $item);
  foreach (outer_generator() as $item);
}

// The JIT compiler has frames of many pages. On a new fiber's stack, the first copy of one ends at
// a page that was never used.
function use_native_stack() { unserialize(str_repeat('a:1:{i:0;', 400) . 'N;' . str_repeat('}', 400)); }
function in_fiber() { use_native_stack(); leaf(); \Fiber::suspend(); leaf(); }
function fibers() {
  $fiber = new \Fiber('Shop\in_fiber');
  $fiber->start();
  $fiber->resume();
}

function deep($count = 150) { return $count ? deep($count - 1) + 1 : leaf(); }

const SCENES = ['methods', 'closures', 'through_c', 'generators', 'fibers', 'deep'];

// Each closure's caller has its line's number in its name, and each closure is freed at once.
function churn() {
  for ($number = 1, $finish = now() + SECONDS; now() < $finish; $number++) {
    $gap = str_repeat("\n", $number % 100);
    $inner = eval("{$gap}return function () { for (\$i = 0; \$i < 30000; \$i++); };");
    $line = $number % 100 + 1;
    if (!function_exists("outer_$line")) eval("function outer_$line(\$inner) { \$inner(); }");
    "outer_$line"($inner);
  }
}

// Calls that are so short that most samples land while a frame is made or left. No `red` ever calls a `blue`.
function red_leaf($count) { return $count + 1; }
function red_items() { yield red_leaf(1); }
function red_calls() { foreach (red_items() as $item) return red_leaf($item); }
function red_root() { return red_calls() + array_map('Shop\red_calls', [1])[0]; }
function blue_leaf($count) { return $count + 2; }
function blue_items() { yield blue_leaf(1); }
function blue_calls() { foreach (blue_items() as $item) return blue_leaf($item); }
function blue_root() { return blue_calls() + array_reduce([1], 'Shop\blue_calls'); }

function short_calls() {
  for ($finish = now() + SECONDS; now() < $finish;)
    for ($i = 0; $i < 1000; $i++) red_root() + blue_root();
}

// The tracing JIT leaves its code at nearly each item.
function mixed_sum($items) {
  $sum = 0;
  foreach ($items as $item) $sum += $item;
  return $sum;
}

function leaves_traces() {
  for ($finish = now() + SECONDS; now() < $finish;)
    for ($i = 0; $i < 1000; $i++) mixed_sum([1, 2.5, 3, '4', true, null, 7]);
}

function naps() { usleep((int)(SECONDS * 1e6)); }
function waits() {
  echo "waiting\n";
  naps();
}

function leaks() {
  for ($i = 0; $i < 32; $i++) $GLOBALS['kept'][] = str_repeat('x', 1 << 20);
  exec('kill -9 ' . getmypid());
}

foreach (array_slice($argv, 2) ?: SCENES as $scene) "Shop\\$scene"();
