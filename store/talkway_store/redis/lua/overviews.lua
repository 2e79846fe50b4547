#!lua flags=no-writes
local keys = {}
for i, log in ipairs(ARGV) do keys[i] = log .. '/overview' end
return call('MGET', unpack(keys))
