#!lua flags=allow-oom
for _, log in ipairs(ARGV) do call('DEL', log .. '/held') end
return {}
