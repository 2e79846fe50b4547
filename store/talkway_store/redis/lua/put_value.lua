#!lua
-- Sets a value in one of a tenant's tables, or removes it if none is given.
local tables, tenant, table_name, name, value = unpack(ARGV)
local key = tables .. '/' .. table_name
if value then
  call('HSET', key, name, value)
  call('SADD', tables, table_name)
  call('SADD', home .. 'tenants', tenant)
else
  call('HDEL', key, name)
  if call('EXISTS', key) == 0 then call('SREM', tables, table_name) end
end
