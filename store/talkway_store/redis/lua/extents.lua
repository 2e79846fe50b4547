#!lua flags=no-writes
-- For each log: its head, its base, the name and the length of each blob, and the dropped blobs.
local found = {}
for i, log in ipairs(ARGV) do
  local sizes = {}
  for _, name in ipairs(call('HKEYS', log .. '/blobs')) do
    sizes[#sizes + 1] = name
    sizes[#sizes + 1] = call('HSTRLEN', log .. '/blobs', name)
  end
  found[i] = { call('GET', log .. '/head'), base_of(log), sizes, call('SMEMBERS', log .. '/dropped') }
end
return found
