#!lua flags=no-writes
-- The highest members below a bound, of each of several lists.
local top, limit, members = ARGV[1], ARGV[2], {}
for i = 3, #ARGV do
  for _, member in ipairs(call('ZRANGE', ARGV[i], top, '-', 'BYLEX', 'REV', 'LIMIT', 0, limit)) do
    members[#members + 1] = member
  end
end
return members
