#!lua flags=allow-oom
-- Notes the logs and tables that these keys belong to, but no log that the archive has had.
for _, key in ipairs(ARGV) do
  if string.find(key, '/#tables/', 1, true) then
    note_table(key)
  else
    local log = string.match(key, '^(.*)/')
    if call('EXISTS', log .. '/confirmed', log .. '/stub') == 0 then note_log(log) end
  end
end
