-- KEYS and ARGV as for before_write.lua. A life of 0 is no TTL, and -1 a value
-- that Redis owns.
local count = #KEYS / 3
local answers = {}

local function unblock()
  local restored = {}
  for i = 1, count do
    local key, aside = KEYS[3 * i - 2], '__rt:a:' .. KEYS[3 * i - 1]:sub(8)
    if ARGV[4 * i - 1] ~= 'x' and not restored[key] then
      restored[key] = true
      call('DEL', key)
      if call('EXISTS', aside) == 1 then
        call('RENAME', aside, key)
      end
    end
  end
end

local function drop(key, name, want, key_type)
  if want:sub(1, 1) == 'f' then
    try('HDEL', key, want:sub(2))
    call('HDEL', name, want, '*')
  else
    call('UNLINK', name, call('TYPE', key).ok == key_type and key or name)
  end
end

local function end_write(key, name, want, role, life, key_type)
  local left = call('PTTL', key)
  local state = read_note(name, want):sub(1, 1)
  local field_rule = by_field(want)
  if left == -1 and life >= 0 and state ~= 'P' and call('TYPE', key).ok == key_type then
    if not field_rule and (state == '' or state == 'L') then
      -- The key was dropped just before the write, which made a part of it anew.
      return drop(key, name, want, key_type)
    elseif life > 0 then
      call('PEXPIRE', key, life)
      left = life
    end
  end
  local note_life = left > 0 and left or life < 0 and 0 or life > 0 and life or 3600000
  if state == 'A' then
    if want:sub(1, 1) == 'f' and try('HEXISTS', key, want:sub(2)) == 1 then
      clear_note(name, want)
    end
  elseif want == '*' then
    if left == -2 and state == 'C' and (role ~= 'u' or life < 0) then
      write_note(name, want, 'E', note_life)
    end
  elseif field_rule then
    if try('HEXISTS', key, want:sub(2)) == 0 then
      write_note(name, want, 'E', note_life)
    else
      clear_note(name, want)
    end
  elseif left ~= -2 then
    local missing = want ~= 'k' and state ~= '' and state ~= 'L' and missing_fields(key, want) or ''
    if left > 0 or missing ~= '' then
      write_note(name, want, 'W' .. missing, note_life)
    else
      clear_note(name, want)
    end
  elseif (state == 'W' or state == 'P') and (role ~= 'u' or life < 0 and key_type ~= 'string') then
    write_note(name, want, 'E', state == 'W' and life >= 0 and math.max(call('PTTL', name), 1) or note_life)
  elseif state ~= 'E' then
    clear_note(name, want)
  end
end

local blocked = ARGV[1] == 'block' and call('DEL', '__rt:b:' .. KEYS[2]:sub(8)) == 1
if blocked then
  unblock()
end
for i = 1, count do
  local key, name, changed = KEYS[3 * i - 2], KEYS[3 * i - 1], KEYS[3 * i]
  local want, role, life, key_type = ARGV[4 * i - 2], ARGV[4 * i - 1]:lower(), tonumber(ARGV[4 * i]), ARGV[4 * i + 1]
  answers[i] = 1
  if blocked or role == 's' or role == 'x' or role == 'g' then
    answers[i] = 0
  elseif role == 'p' then
    drop(key, name, want, key_type)
    call('SET', changed, '', 'PX', 10000)
  elseif role ~= 'm' and life >= 0 and call('EXISTS', changed) == 1 then
    drop(key, name, want, key_type)
  else
    end_write(key, name, want, role, life, key_type)
  end
end
return answers
