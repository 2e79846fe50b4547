#!lua
local log, tenant, name, data = unpack(ARGV)
if call('GET', log .. '/head') == 'deleted' then return 0 end
call('HSET', log .. '/blobs', name, data)
call('SADD', shard_of(log) .. 'tenants', tenant)
note_log(log) -- A node may not have the archive's setting yet.
return 1
