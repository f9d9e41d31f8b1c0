# A bolt that emits its input in upper case. Its frames span several lines.

require "json"

def receive
  text = $stdin.gets("\nend\n", chomp: true) or exit
  JSON.parse(text)
end

def transmit(frame)
  puts JSON.pretty_generate(frame), "end"
  $stdout.flush
end

File.write(File.join(receive["pidDir"], Process.pid.to_s), "")
transmit(pid: Process.pid)
loop do
  input = receive
  next transmit(command: "sync") if input["stream"] == "__heartbeat"

  transmit(command: "emit", tuple: input["tuple"].map(&:upcase), anchors: [input["id"]], need_task_ids: false)
  transmit(command: "ack", id: input["id"])
end
