# scenes.rb SECONDS [SCENE]...: in each scene, prints the callers that Ruby itself sees, and then burns CPU time.
# The scenes after `SCENES` are run only by name.
$stdout.sync = true
SECONDS = Float(ARGV.shift)

def now = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)

def burn
  finish = now + SECONDS
  while now < finish
    count = 0
    count += 1 while count < 20_000
  end
end

def leaf
  $stdout.write caller_locations(1).reverse.map { [_1.label, _1.path == __FILE__ ? _1.lineno : 0] }.inspect + "\n"
  burn
end

module Shop
  module Priced
    def total = leaf
  end

  class Cart
    include Priced
    def self.open = new.total
    def add = [1].each { [2].map { leaf } }
    def größe = leaf
    def method_missing(*) = leaf
    alias_method :put, :add
  end

  class Basket < Cart
    def total = super
  end

  def self.run = Basket.open
end

def methods_of_classes
  Shop.run
  Shop::Cart.new.größe
  Shop::Cart.new.no_such_method
  Class.new { def nameless = leaf }.new.nameless
end

def blocks
  Shop::Cart.new.put
  lambda { leaf }.call
  Object.new.instance_eval { leaf }
end

def through_c
  "a".gsub(/a/) { leaf }
  [1].sort_by { leaf || 0 }
end

def rescues
  raise "up"
rescue RuntimeError
  leaf
end

def deep(count = 150) = count.zero? ? leaf : deep(count - 1)

def threads = Array.new(3) { Thread.new { leaf } }.each(&:join)

def fibers
  red = Fiber.new { leaf; Fiber.yield; leaf }
  red.resume
  Enumerator.new { |items| items << leaf }.next
  red.resume
end

# Its lines lie past the first block of the index by which Ruby finds them.
eval "def long_method\n#{"count = [1].size + 1\n" * 300}leaf\n#{"count = 2\n" * 50}leaf\nend", binding, __FILE__, 1000

def compacted
  GC.compact
  Shop.run
end

def forked = Process.wait(fork { leaf })

SCENES = %w[methods_of_classes blocks through_c rescues deep threads fibers long_method compacted forked].freeze

def in_ractor = burn
def ractors = Array.new(2) { Ractor.new { in_ractor } }.each { _1.respond_to?(:take) ? _1.take : _1.join }

# Each method's name ends in the number of the one that it calls, and all are freed soon.
def churn
  finish = now + SECONDS
  (0..).each do |number|
    made = Class.new
    made.class_eval "def outer_#{number} = [1].each { inner_#{number} }; def inner_#{number} = 3000.times { }"
    made.new.send("outer_#{number}")
    (number % 400).zero? ? GC.compact : (GC.start if (number % 50).zero?)
    break if now > finish
  end
end

# Calls that are so short that most samples land while a frame is made or left. No `red` ever calls a `blue`.
%w[red blue].each do |color|
  eval <<~RUBY
    class #{color.capitalize}
      def #{color}_leaf(count, step: 1) = count + step
      def #{color}_yields = yield(1)
      define_method(:#{color}_defined) { #{color}_leaf(1) }
      def #{color}_calls = #{color}_leaf(1) + #{color}_yields { #{color}_leaf(_1, step: 2) } + #{color}_defined
      def #{color}_root = #{color}_calls + [1].#{color == "red" ? "sum" : "count"} { #{color}_calls }
    end
  RUBY
end

def short_calls
  red, blue, finish = Red.new, Blue.new, now + SECONDS
  1000.times { red.red_root + blue.blue_root } while now < finish
end

def wants_the_lock = burn
def naps = sleep(SECONDS)
def waits_for(mutex) = mutex.synchronize {}

def waits
  sleep 0.1  # A wait that begins before the interpreter is found has no Ruby frames.
  mutex = Mutex.new
  others = [Thread.new { wants_the_lock }, Thread.new { wants_the_lock }]
  mutex.synchronize do
    others << Thread.new { waits_for(mutex) }
    others << Thread.new(Thread.current) do |main|
      Thread.pass until main.backtrace_locations[0].label.end_with?("sleep")
      puts "waiting"
    end
    naps
  end
  others.each(&:join)
end

def leaks = $kept = Array.new(32) { "x" * (1 << 20) }

(ARGV.empty? ? SCENES : ARGV).each { send(_1) }
exit! 0
