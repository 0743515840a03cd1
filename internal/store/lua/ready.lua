-- KEYS: key, note, ...  ARGV: want, ...  Gives each readiness, or -1.
local answers = {}
for i = 1, #ARGV do
  answers[i] = readiness(KEYS[2 * i - 1], KEYS[2 * i], ARGV[i]) or -1
end
return answers
