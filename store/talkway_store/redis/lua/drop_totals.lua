#!lua flags=allow-oom
-- Removes counters from a table in several shards. Erasing needs it, so it runs on a full server.
-- ARGV is the table, a count, that many names (none for all), and each shard's set of tables.
local table_name, count, names = ARGV[1], tonumber(ARGV[2]), {}
for i = 1, count do names[i] = ARGV[2 + i] end
for i = count + 3, #ARGV do
  local key = ARGV[i] .. '/' .. table_name
  if count == 0 and call('UNLINK', key) == 1 then note_table(key) end
  for _, name in ipairs(names) do
    if call('HDEL', key, name) == 1 then note_table(key, name) end
  end
  if call('EXISTS', key) == 0 then call('SREM', ARGV[i], table_name) end
end
return {}
