#!lua flags=no-writes
-- For each log, the name and the length of each blob.
local found = {}
for i, log in ipairs(ARGV) do
  local sizes = {}
  for _, name in ipairs(call('HKEYS', log .. '/blobs')) do
    sizes[#sizes + 1] = name
    sizes[#sizes + 1] = call('HSTRLEN', log .. '/blobs', name)
  end
  found[i] = sizes
end
return found
