#!lua flags=no-writes
-- Each name and value in these hashes. ARGV is a count, that many names (none for all), the hashes.
local count, found = tonumber(ARGV[1]), {}
for h = count + 2, #ARGV do
  if count == 0 then
    for _, word in ipairs(call('HGETALL', ARGV[h])) do found[#found + 1] = word end
  end
  for first = 2, count + 1, 1000 do
    local values = call('HMGET', ARGV[h], unpack(ARGV, first, math.min(first + 999, count + 1)))
    for i, value in ipairs(values) do
      if value then
        found[#found + 1] = ARGV[first + i - 1]
        found[#found + 1] = value
      end
    end
  end
end
return found
