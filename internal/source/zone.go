package source

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"readthrough/internal/mapping"
)

// Zone is the server's time zone. One that has no name but SYSTEM is measured, and named by its offset if that is fixed.
func (db *DB) Zone(ctx context.Context) (*time.Location, error) {
	db.zoneMutex.Lock()
	defer db.zoneMutex.Unlock()
	if db.zone != nil {
		return db.zone, nil
	}
	var name string
	err := db.pool.QueryRowContext(ctx, "SELECT IF(@@time_zone = 'SYSTEM' AND @@system_time_zone = 'UTC', 'UTC', @@time_zone)").Scan(&name)
	if err != nil {
		return nil, err
	}
	zone, named := mapping.ParseZone(name)
	if !named {
		if zone, err = db.measureZone(ctx, name); err != nil {
			return nil, err
		}
	}
	db.zone = zone
	return zone, nil
}

// measureZone samples each week that TIMESTAMP can hold, then bisects the weeks in which the offset changes.
// The server's abbreviation cannot stand in for this: "CST" is Chicago, Havana or Shanghai.
func (db *DB) measureZone(ctx context.Context, name string) (*time.Location, error) {
	const week = 7 * 24 * 60 * 60
	var instants []int64
	for at := int64(week); at < math.MaxInt32; at += week {
		instants = append(instants, at)
	}
	weekly, err := db.offsetsAt(ctx, instants)
	if err != nil {
		return nil, err
	}
	var lastBefore []int64 // converges on the last second of each offset
	offsets := []int64{weekly[0]}
	for i := 1; i < len(weekly); i++ {
		if weekly[i] != weekly[i-1] {
			lastBefore, offsets = append(lastBefore, instants[i-1]), append(offsets, weekly[i])
		}
	}
	if len(lastBefore) == 0 {
		offset := int(weekly[0])
		return time.FixedZone(time.Unix(0, 0).In(time.FixedZone("", offset)).Format("-07:00"), offset), nil
	}
	for step := int64(1 << 19); step > 0; step /= 2 {
		instants = instants[:0]
		for _, at := range lastBefore {
			instants = append(instants, at+step)
		}
		later, err := db.offsetsAt(ctx, instants)
		if err != nil {
			return nil, err
		}
		for i := range lastBefore {
			if later[i] == offsets[i] {
				lastBefore[i] += step
			}
		}
	}
	return time.LoadLocationFromTZData(name, zoneFile(lastBefore, offsets))
}

func (db *DB) offsetsAt(ctx context.Context, instants []int64) ([]int64, error) {
	text := []byte("SELECT CONCAT_WS(','")
	for _, at := range instants {
		text = append(strconv.AppendInt(append(text, ",FROM_UNIXTIME("...), at, 10), ')')
	}
	var joined string
	if err := db.pool.QueryRowContext(ctx, string(text)+") AS clocks").Scan(&joined); err != nil {
		return nil, err
	}
	clocks := strings.Split(joined, ",")
	if len(clocks) != len(instants) {
		return nil, errors.New("measure the server's time zone: FROM_UNIXTIME gave NULL")
	}
	offsets := make([]int64, len(instants))
	for i, clock := range clocks {
		local, err := time.Parse(time.DateTime, clock)
		if err != nil {
			return nil, fmt.Errorf("measure the server's time zone: %w", err)
		}
		offsets[i] = local.Unix() - instants[i]
	}
	return offsets, nil
}

// zoneFile writes version 1 of the TZif format (RFC 8536), the only way to give package time a zone of one's own.
func zoneFile(lastBefore, offsets []int64) []byte {
	file := append([]byte("TZif"), make([]byte, 16+3*4)...)
	for _, count := range []int{len(lastBefore), len(offsets), 1} {
		file = binary.BigEndian.AppendUint32(file, uint32(count))
	}
	for _, at := range lastBefore {
		file = binary.BigEndian.AppendUint32(file, uint32(at+1))
	}
	for i := range lastBefore {
		file = append(file, byte(i+1))
	}
	for _, offset := range offsets {
		file = append(binary.BigEndian.AppendUint32(file, uint32(offset)), 0, 0)
	}
	return append(file, 0)
}

// shifts reports whether a zone's offset ever changes, so that one clock reading may be two instants.
func shifts(zone *time.Location) bool {
	_, end := time.Unix(0, 0).In(zone).ZoneBounds()
	return !end.IsZero()
}
