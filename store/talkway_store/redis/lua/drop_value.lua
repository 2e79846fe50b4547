#!lua flags=allow-oom
-- Removes a value from one of a tenant's tables. Erasing needs it, so it runs on a full server.
local tables, table_name, name = unpack(ARGV)
local key = tables .. '/' .. table_name
if call('HDEL', key, name) == 1 then note_table(key, name) end
if call('EXISTS', key) == 0 then call('SREM', tables, table_name) end
