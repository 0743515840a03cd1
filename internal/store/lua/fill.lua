-- KEYS: key, note, ...  ARGV: command, then claim, want, life, count, items, ...
-- A claim is a lease, or for a refresh the expiry that we gave the key. With no
-- items, life is how long the absence is remembered.
-- Gives for each: 0 the claim is void, 1 done, 2 merged with or left to what
-- was there, or the expiry of the key that it made.
local command = ARGV[1]
local hour = 3600000

local function holds(key, name, want, claim)
  if claim:sub(1, 1) == 'L' then
    return read_note(name, want) == claim
  end
  local field_rule = by_field(want)
  local note = read_note(name, field_rule and '*' or want)
  local untouched = field_rule and note:sub(2) == claim or not field_rule and not note:find('^[WPL]')
  return untouched and call('PEXPIRETIME', key) == tonumber(claim) and call('UNLINK', key) == 1
end

local function merge(key, name, want, first, last)
  for at = first, last, 2 do
    if want ~= '*' or read_note(name, 'f' .. ARGV[at]) ~= 'E' then
      call('HSETNX', key, ARGV[at], ARGV[at + 1])
    end
  end
end

local function store(key, name, want, life, first, last)
  local expiry = life > 0 and now() + life
  if command == 'SET' then
    local made = expiry and call('SET', key, ARGV[first], 'NX', 'PXAT', expiry) or not expiry and call('SET', key, ARGV[first], 'NX')
    return made and (expiry or 1) or 2
  end
  local existing = call('TYPE', key).ok
  local fresh = existing == 'none'
  if not fresh and (want == 'k' or existing ~= 'hash') then
    return 2
  end
  local whole = not (want == '*' and call('EXISTS', name) == 1)
  if fresh and whole then
    for at = first, last, 2000 do
      call(command, key, unpack(ARGV, at, math.min(at + 1999, last)))
    end
  else
    merge(key, name, want, first, last)
  end
  if expiry then
    call('PEXPIREAT', key, expiry, 'LT')
  end
  local note_life = expiry and life or hour
  local stamp = fresh and whole and expiry or ''
  if want == '*' then
    write_note(name, '*', call('EXISTS', key) == 1 and 'C' .. stamp or 'E', note_life)
  elseif by_field(want) then
    if fresh then
      write_note(name, '*', 'F' .. stamp, note_life)
    end
  elseif want ~= 'k' and not (fresh and last - first == 2 * select(2, want:gsub('%z', '')) + 1) then
    local missing = missing_fields(key, want)
    if missing ~= '' then
      write_note(name, want, 'C' .. missing, note_life)
    end
  end
  return whole and (fresh and (expiry or 1) or want:sub(1, 1) == 'f' and 1) or 2
end

local answers, at = {}, 2
for i = 1, #KEYS / 2 do
  local key, name, want = KEYS[2 * i - 1], KEYS[2 * i], ARGV[at + 1]
  local life, count = tonumber(ARGV[at + 2]), tonumber(ARGV[at + 3])
  answers[i] = 0
  if holds(key, name, want, ARGV[at]) then
    clear_note(name, want)
    answers[i] = 1
    if count > 0 then
      answers[i] = store(key, name, want, life, at + 4, at + 3 + count)
    elseif life > 0 then
      write_note(name, want, 'A', life)
    end
  end
  at = at + 4 + count
end
return answers
