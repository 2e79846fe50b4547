#!lua
-- Sets a value in one of a tenant's tables.
local tables, tenant, table_name, name, value = unpack(ARGV)
local key = tables .. '/' .. table_name
call('HSET', key, name, value)
note_table(key, name)
call('SADD', tables, table_name)
call('SADD', home .. 'tenants', tenant)
