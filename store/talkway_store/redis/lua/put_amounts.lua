#!lua
-- Sets numbers in one of a tenant's tables, unless it would then add up to more than `most`.
local tables, tenant, table_name, most = unpack(ARGV, 1, 4)
local key, new = tables .. '/' .. table_name, { unpack(ARGV, 5) }

local amounts, total = {}, 0
for _, words in ipairs({ call('HGETALL', key), new }) do
  for i = 1, #words, 2 do amounts[words[i]] = words[i + 1] end
end
for _, amount in pairs(amounts) do total = total + amount end
if total > tonumber(most) then return 0 end

if #new > 0 then
  call_with('HSET', key, new)
  for i = 1, #new, 2 do note_table(key, new[i]) end
  call('SADD', tables, table_name)
  call('SADD', home .. 'tenants', tenant)
end
return 1
