package upstream

import "strings"

// slotCount is the number of hash slots in a Redis Cluster.
const slotCount = 16384

// Both tables are filled once and never change.
var (
	crcTable = newCRCTable()
	slotTags = newSlotTags()
)

// Slot returns key's Redis Cluster slot.
func Slot(key string) int {
	if open := strings.IndexByte(key, '{'); open >= 0 {
		if length := strings.IndexByte(key[open+1:], '}'); length > 0 {
			key = key[open+1 : open+1+length]
		}
	}
	var crc uint16
	for i := range len(key) {
		crc = crc<<8 ^ crcTable[byte(crc>>8)^key[i]]
	}
	return int(crc % slotCount)
}

// SlotTag returns a short "{tag}" that hashes to key's cluster slot, whatever
// braces key holds. Tags are part of stored names, so they must never change.
func SlotTag(key string) string { return slotTag(Slot(key)) }

const slotTagSize = len("{abcd}")

func slotTag(slot int) string { return slotTags[slot*slotTagSize:][:slotTagSize] }

// newCRCTable tabulates CRC-16/XMODEM.
func newCRCTable() (table [256]uint16) {
	for i := range table {
		crc := uint16(i) << 8
		for range 8 {
			crc = crc<<1 ^ (crc>>15)*0x1021
		}
		table[i] = crc
	}
	return table
}

// newSlotTags joins, in slot order, the first four-character tag of each slot.
func newSlotTags() string {
	const digits = "0123456789abcdefghijklmnopqrstuvwxyz"
	tags := make([]byte, slotCount*slotTagSize)
	tag := []byte("{0000}")
	for n, missing := 0, slotCount; missing > 0; n++ {
		for i, rest := 4, n; i > 0; i, rest = i-1, rest/len(digits) {
			tag[i] = digits[rest%len(digits)]
		}
		if place := tags[Slot(string(tag))*slotTagSize:]; place[0] == 0 {
			copy(place, tag)
			missing--
		}
	}
	return string(tags)
}
