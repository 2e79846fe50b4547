#!lua flags=allow-oom
for _, log in ipairs(ARGV) do note_log(log) end
return {}
