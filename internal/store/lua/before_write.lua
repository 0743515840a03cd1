-- KEYS: key, note, changed mark, ...  ARGV: block, then want, role, life, type, ...
-- Gives for each: 1, or 0 when it must be loaded first. A role in upper case
-- was just found absent, and need not be.
--
-- A MULTI can't skip a command. So with "block", while anything is cold, each
-- key is put aside for a stream, on which the writes fail with no effect.
-- after_write.lua puts the keys back.
local answers, cold = {}, false
local count = #KEYS / 3
for i = 1, count do
  local ready = not ARGV[4 * i - 1]:find('[smrgu]') or readiness(KEYS[3 * i - 2], KEYS[3 * i - 1], ARGV[4 * i - 2])
  answers[i] = ready and 1 or 0
  cold = cold or not ready
end

local function begin_write(key, name, want)
  local left = call('PTTL', key)
  local note = read_note(name, want)
  local state = note:sub(1, 1)
  if by_field(want) then
    local whole = read_note(name, '*'):sub(1, 1)
    if whole == 'C' and left ~= -2 then
      write_note(name, '*', 'C', left > 0 and left or 3600000)
    elseif whole ~= 'A' and whole ~= 'E' then
      clear_note(name, '*')
    end
    if state == 'L' then
      clear_note(name, want)
    end
  elseif left == -2 then
    if state ~= 'A' and state ~= 'E' then
      write_note(name, want, 'N', 60000)
    end
  elseif state ~= 'A' then
    write_note(name, want, (left == -1 and 'P' or 'W') .. (note:match('%z.*') or ''), left == -1 and 60000 or left + 1)
  end
end

local blocked = {}
for i = 1, count do
  local key, name, role = KEYS[3 * i - 2], KEYS[3 * i - 1], ARGV[4 * i - 1]:lower()
  if role == 'x' then
    call('DEL', name)
  elseif not cold then
    if role == 'g' or role == 'p' then
      call('DEL', name)
    elseif role ~= 's' then
      begin_write(key, name, ARGV[4 * i - 2])
    end
  elseif ARGV[1] == 'block' and not blocked[key] then
    blocked[key] = true
    call('SET', '__rt:b:' .. KEYS[2]:sub(8), '')
    if call('EXISTS', key) == 1 then
      call('RENAME', key, '__rt:a:' .. name:sub(8))
    end
    call('XADD', key, '1', 'blocked', '')
  end
end
return answers
