#!lua flags=allow-oom
-- Checks that this primary has the cursor, and writes something after it. WAIT covers only its own
-- connection's writes, and a replica that has this one has all before it.
if not holds(ARGV[1], tonumber(ARGV[2]), ARGV[3]) then return 0 end
call('SET', home .. 'confirmed', '', 'PX', 1000)
return 1
