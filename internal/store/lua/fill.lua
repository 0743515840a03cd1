-- KEYS: key, note, ...  ARGV: command, then claim, want, life, count, items, ...
-- A claim is a lease, or for a refresh the expiry that we gave the key. With no
-- items, life is how long the absence is remembered. A count of -1 is followed
-- by the name under which a large value is waiting.
-- Gives for each: 0 the claim is void, 1 done, 2 merged with or left to what
-- was there, or the expiry of the key that it made.
local command, count, hour = ARGV[1], math.floor(#KEYS / 2), 3600000
local field_rule = by_field(ARGV[3])

local function holds(key, name, want, claim, note)
  if claim:byte() == 76 then
    return (field_rule and read_note(name, want) or note) == claim
  end
  local untouched = field_rule and read_note(name, '*'):sub(2) == claim or not field_rule and not (note or ''):find('^[WPL]')
  return untouched and call('PEXPIRETIME', key) == tonumber(claim) and call('UNLINK', key) == 1
end

local function merge(key, name, want, items, first, last)
  for at = first, last, 2 do
    if want ~= '*' or read_note(name, 'f' .. items[at]) ~= 'E' then
      call('HSETNX', key, items[at], items[at + 1])
    end
  end
end

-- Redis turns a Lua number into text far more slowly than this does.
local function digits(number)
  return string.format('%d', number)
end

local function store_string(key, life, value)
  if life == 0 then
    return call('SET', key, value, 'NX') and 1 or 2
  end
  local expiry = now() + life
  return call('SET', key, value, 'NX', 'PXAT', digits(expiry)) and expiry or 2
end

local function store(key, name, want, life, first, last, staged)
  local expiry = life > 0 and now() + life
  local fresh = call('EXISTS', key) == 0
  if not fresh and (want == 'k' or call('TYPE', key).ok ~= 'hash') then
    return 2
  end
  -- Fields that a client removed stay out.
  local whole = not (want == '*' and call('EXISTS', name) == 1)
  if not (fresh and whole) then
    local items = staged and call('HGETALL', staged)
    merge(key, name, want, items or ARGV, items and 1 or first, items and #items or last)
  elseif staged then
    call('RENAME', staged, key)
    call('PERSIST', key)
  else
    for at = first, last, 2000 do
      call(command, key, unpack(ARGV, at, math.min(at + 1999, last)))
    end
  end
  if expiry then
    call('PEXPIREAT', key, digits(expiry), 'LT')
  end
  local note_life = expiry and life or hour
  local stamp = fresh and whole and expiry or ''
  if want == '*' then
    write_note(name, '*', call('EXISTS', key) == 1 and 'C' .. stamp or 'E', note_life)
  elseif field_rule then
    if fresh then
      write_note(name, '*', 'F' .. stamp, note_life)
    end
  elseif want ~= 'k' and not (fresh and last - first == 2 * select(2, want:gsub('%z', '')) + 1) then
    local missing = missing_fields(key, want)
    if missing ~= '' then
      write_note(name, want, 'C' .. missing, note_life)
    end
  end
  return whole and (fresh and (expiry or 1) or field_rule and want ~= '*' and 1) or 2
end

-- The notes are read, and then cleared, with one command each.
local names = {}
for i = 1, count do
  names[i] = KEYS[2 * i]
end
local notes = call('MGET', unpack(names))
local starts, cleared, at = {}, {}, 2
for i = 1, count do
  local size = tonumber(ARGV[at + 3])
  local there = size >= 0 or call('EXISTS', ARGV[at + 4]) == 1
  if there and holds(KEYS[2 * i - 1], names[i], ARGV[at + 1], ARGV[at], notes[i]) then
    starts[i] = at
    if field_rule then
      clear_note(names[i], ARGV[at + 1])
    else
      cleared[#cleared + 1] = names[i]
    end
  elseif size < 0 then
    cleared[#cleared + 1] = ARGV[at + 4]
  end
  at = at + 4 + (size < 0 and 1 or size)
end
if #cleared > 0 then
  call('DEL', unpack(cleared))
end

local answers = {}
for i = 1, count do
  at = starts[i]
  answers[i] = at and 1 or 0
  if at then
    local key, want, life, size = KEYS[2 * i - 1], ARGV[at + 1], tonumber(ARGV[at + 2]), ARGV[at + 3]
    if size == '1' and command == 'SET' then
      answers[i] = store_string(key, life, ARGV[at + 4])
    elseif size == '-1' then
      answers[i] = store(key, names[i], want, life, 0, 0, ARGV[at + 4])
      call('UNLINK', ARGV[at + 4])
    elseif size ~= '0' then
      answers[i] = store(key, names[i], want, life, at + 4, at + 3 + size)
    elseif life > 0 then
      write_note(names[i], want, 'A', life)
    end
  end
end
return answers
