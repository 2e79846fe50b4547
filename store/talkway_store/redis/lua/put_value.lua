#!lua
-- Sets a value in one of a tenant's tables.
local tables, tenant, table_name, name, value = unpack(ARGV)
call('HSET', tables .. '/' .. table_name, name, value)
call('SADD', tables, table_name)
call('SADD', home .. 'tenants', tenant)
