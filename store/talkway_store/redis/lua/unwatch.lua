#!lua flags=allow-oom
local node = ARGV[1]
local watch = home .. 'watch:' .. node
call('SREM', watch, unpack(ARGV, 2))
if call('EXISTS', watch) == 0 then call('ZREM', home .. 'nodes', node) end
return {}
