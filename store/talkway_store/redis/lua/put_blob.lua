#!lua
local log, tenant, name, data = unpack(ARGV)
if call('GET', log .. '/head') == 'deleted' then return 0 end
call('HSET', log .. '/blobs', name, data)
call('SADD', shard_of(log) .. 'tenants', tenant)
return 1
