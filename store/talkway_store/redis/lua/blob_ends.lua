#!lua flags=no-writes
-- A blob, without its middle if it is longer than so many bytes at each end.
local data, ends = call('HGET', ARGV[1] .. '/blobs', ARGV[2]), tonumber(ARGV[3])
if data and #data > 2 * ends then return string.sub(data, 1, ends) .. string.sub(data, -ends) end
return data
