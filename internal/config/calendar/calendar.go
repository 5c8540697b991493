// Package calendar reads cron expressions and time zones, and finds the times that they name.
package calendar

import (
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // Zones must work in an image that has no tzdata.
	"unicode"

	"github.com/robfig/cron/v3"
)

const (
	example  = `write minute, hour, day, month and weekday, as in "30 2 * * *", or @hourly, @daily, @weekly, @monthly, @yearly or "@every 10m"`
	allHours = 1<<24 - 1
)

// Calendar is a cron expression in a time zone.
type Calendar struct {
	spec cron.SpecSchedule
	zone *time.Location
}

// Parse reads five cron fields, or a word such as @daily.
func Parse(text string, zone *time.Location) (*Calendar, error) {
	fields := strings.Fields(strings.ToLower(text))
	if strings.Contains(text, "=") {
		return nil, fmt.Errorf("%q is not a schedule; a time zone goes in the key timezone", text)
	}
	if len(fields) == 5 {
		fields[4] = sundayAsZero(fields[4])
	}
	parsed, err := cron.ParseStandard(strings.Join(fields, " "))
	if err != nil {
		return nil, fmt.Errorf("%q is not a schedule (%w); %s", text, err, example)
	}
	spec, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		return nil, fmt.Errorf("%q is not a schedule; %s", text, example)
	}
	c := &Calendar{spec: *spec, zone: zone}
	if c.Next(time.Unix(0, 0)).IsZero() {
		return nil, fmt.Errorf("%q names no day that exists; check the day and the month", text)
	}
	return c, nil
}

// sundayAsZero rewrites the weekday 7, which cron takes and the parser does not.
func sundayAsZero(weekdays string) string {
	items := strings.Split(weekdays, ",")
	for i, item := range items {
		if item == "7" || item == "7-7" {
			items[i] = "0"
		} else if first, ok := strings.CutSuffix(item, "-7"); ok {
			items[i] = first + "-6,0"
		}
	}
	return strings.Join(items, ",")
}

// Next returns the first time after this one. A time of day that daylight saving skips comes when the clocks
// change, and one that it repeats comes only the first time. An expression for every hour follows real time.
func (c *Calendar) Next(after time.Time) time.Time {
	spec := c.spec
	if spec.Hour&allHours == allHours {
		spec.Location = c.zone
		return spec.Next(after).In(c.zone)
	}
	// Clock readings are held as times in UTC, where each exists exactly once.
	spec.Location = time.UTC
	for reading := spec.Next(c.reading(after)); !reading.IsZero(); reading = spec.Next(reading) {
		if at := c.firstReaching(reading); at.After(after) {
			return at
		}
	}
	return time.Time{}
}

// reading returns what the zone's clocks show at a time.
func (c *Calendar) reading(at time.Time) time.Time {
	_, offset := at.In(c.zone).Zone()
	return at.UTC().Add(time.Duration(offset) * time.Second)
}

// firstReaching returns the first time at which the zone's clocks show this reading or a later one.
func (c *Calendar) firstReaching(reading time.Time) time.Time {
	const beforeAnyZone = -24 * time.Hour
	at := reading.Add(beforeAnyZone).In(c.zone)
	for {
		reached := at.Add(max(reading.Sub(c.reading(at)), 0))
		_, change := at.ZoneBounds()
		if change.IsZero() || reached.Before(change) || !change.After(at) {
			return reached
		}
		at = change
	}
}

// Zone finds a time zone by its name, in any letter case.
func Zone(name string) (*time.Location, error) {
	previous := '/'
	title := strings.Map(func(r rune) rune {
		if !unicode.IsLetter(previous) {
			r = unicode.ToUpper(r)
		}
		previous = r
		return r
	}, strings.ToLower(strings.ReplaceAll(name, " ", "_")))
	for _, spelling := range []string{name, title, strings.ToUpper(name)} {
		if zone, err := time.LoadLocation(spelling); err == nil {
			return zone, nil
		}
	}
	return nil, fmt.Errorf("%q is not a time zone; write it like Europe/Berlin, America/New_York or UTC", name)
}
