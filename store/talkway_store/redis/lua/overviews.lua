#!lua flags=no-writes
local keys = {}
for i, log in ipairs(ARGV) do keys[i] = log .. '/overview' end
local overviews = call('MGET', unpack(keys))
for i, log in ipairs(ARGV) do
  if not overviews[i] then
    local _, _, overview = read_stub(log)
    overviews[i] = overview or false
  end
end
return overviews
