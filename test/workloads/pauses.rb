# pauses.rb SECONDS: spins under a few calls, and prints the share of the time for which it was held up.

def spin(seconds)
  start = last = Process.clock_gettime(Process::CLOCK_MONOTONIC)
  held_up = 0.0
  while last < start + seconds
    now = Process.clock_gettime(Process::CLOCK_MONOTONIC)
    held_up += now - last if now - last > 2e-6
    last = now
  end
  held_up / seconds
end

10.times { |number| eval "def step#{number}(seconds) = #{number < 9 ? "step#{number + 1}" : "spin"}(seconds)" }
spin(0.3)
puts step0(Float(ARGV[0]))
