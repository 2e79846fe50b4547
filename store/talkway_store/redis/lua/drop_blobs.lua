#!lua flags=allow-oom
local log = table.remove(ARGV, 1)
call_with('HDEL', log .. '/blobs', ARGV)
if paired() and call('GET', log .. '/head') ~= 'deleted' then
  call_with('SADD', log .. '/dropped', ARGV)
  note_log(log)
end
