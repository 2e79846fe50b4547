#!lua flags=allow-oom
-- Sets keys of the home, and removes those given no value. A full Redis needs its archive most.
for i = 1, #ARGV, 2 do
  if ARGV[i + 1] == '' then call('DEL', home .. ARGV[i]) else call('SET', home .. ARGV[i], ARGV[i + 1]) end
end
