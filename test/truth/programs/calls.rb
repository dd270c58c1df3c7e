# Preloaded by -r. It writes each call that the program makes to the file calls.txt: the caller's place, and the callee.
calls = {}
hook = TracePoint.new(:call, :b_call, :class) do |event|
  callee, *callers = caller_locations(1, 2)
  # A block that is a method's whole body goes by that method's name too.
  [callee.label, *(event.method_id if event.event == :call)].each { calls[[callers[0]&.path, callers[0]&.lineno, callee.path, _1]] = true }
end
hook.enable(target_thread: nil)
at_exit do
  hook.disable
  File.write("calls.txt", calls.keys.map { |from, line, path, label| "#{File.basename(from.to_s)}:#{line} #{File.basename(path)} #{label}\n" }.join)
end
