-- SPDX-License-Identifier: GPL-2.0
-- workload.lua FILE: what scripts do to a text. It prints a checksum.
local text = assert(io.open(arg[1])):read("a")
local sum = 0

local function note(value)
  sum = (sum * 31 + value) % 1000000007
end

local counts, words = {}, {}
for word in text:gmatch("[%a_][%w_]*") do
  if not counts[word] then
    words[#words + 1] = word
  end
  counts[word] = (counts[word] or 0) + 1
end
table.sort(words, function(a, b)
  if counts[a] ~= counts[b] then
    return counts[a] > counts[b]
  end
  return a < b
end)

local Node = {}
Node.__index = Node

function Node.new(key)
  return setmetatable({ key = key }, Node)
end

function Node:insert(key)
  local side = key < self.key and "left" or "right"
  if self[side] then
    self[side]:insert(key)
  else
    self[side] = Node.new(key)
  end
end

function Node:height()
  return 1 + math.max(self.left and self.left:height() or 0, self.right and self.right:height() or 0)
end

local function distance(a, b)
  local row = {}
  for j = 0, #b do
    row[j] = j
  end
  for i = 1, #a do
    local corner = row[0]
    row[0] = i
    for j = 1, #b do
      local best = corner + (a:byte(i) == b:byte(j) and 0 or 1)
      corner = row[j]
      if corner + 1 < best then best = corner + 1 end
      if row[j - 1] + 1 < best then best = row[j - 1] + 1 end
      row[j] = best
    end
  end
  return row[#b]
end

local tree, lines = Node.new(1 << 30), {}
for i, word in ipairs(words) do
  local hash = 0
  for j = 1, #word do
    hash = (hash * 1103515245 + word:byte(j)) & 0x7fffffff
  end
  tree:insert(hash * 48271 % 0x7fffffff)
  note(distance(word, words[i - 1] or ""))
  lines[i] = ("%s=%d"):format(word:upper(), counts[word])
end
note(tree:height())
note(#table.concat(lines, "\n"):gsub("%d+", function(digits) return digits + 1 end))
print(sum)
