package config

import (
	"fmt"
	"strings"
	"time"

	"hermes-supervisor/internal/config/calendar"
	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/text/parse"
)

// schedule reads a service's schedule, timezone and catch_up, once its other keys are known.
func (d *decoder) schedule(n *node, s *service, c *Config) {
	when := n.child("schedule")
	if when == nil {
		for _, key := range []string{"timezone", "catch_up"} {
			if stray := n.child(key); stray != nil {
				d.fail(stray.at, "%s: it goes with a schedule; add one, or remove this key", key)
			}
		}
		return
	}
	zone := d.zone(n.child("timezone"), when)
	schedule := parsed(d, when, func(text string) (services.Schedule, error) { return parseSchedule(text, zone) })
	if key := n.child("catch_up"); key != nil {
		if schedule.CatchUp = d.flag(key); schedule.CatchUp && c.DataDir == "" {
			d.fail(key.at, "catch_up: the time of the last run is kept in the data folder; set data_dir, or HERMES_HOME")
		}
	}
	s.Schedule = &schedule
	switch {
	case !s.Oneshot:
		d.fail(when.at, "schedule: only a service that ends can have one; set `type: oneshot`")
	case s.Essential:
		d.fail(n.child("essential").at, "essential: a failed run of a schedule does not end the container; remove this key")
	case s.Finish != nil:
		d.fail(n.child("finish").at, "finish: a scheduled service is never left done, so this would not run; put it in the command")
	}
}

// zone reads a timezone key. Without one, the container's TZ holds, and then the image's local time.
func (d *decoder) zone(key, schedule *node) *time.Location {
	name, at, what := strings.TrimPrefix(strings.TrimSpace(d.getenv("TZ")), ":"), schedule.at, "schedule: the variable TZ"
	if key != nil && d.word(key) != "" {
		name, at, what = d.word(key), key.at, "timezone"
	} else if name == "" || strings.HasPrefix(name, "/") {
		return time.Local
	}
	zone, err := calendar.Zone(name)
	if err != nil {
		d.fail(at, "%s: %v", what, err)
		return time.UTC
	}
	return zone
}

func parseSchedule(text string, zone *time.Location) (services.Schedule, error) {
	text = strings.Join(strings.Fields(text), " ")
	if interval, ok := strings.CutPrefix(strings.ToLower(text), "@every"); ok {
		every, err := parse.Duration(strings.TrimSpace(interval))
		if err != nil || every < time.Second {
			return services.Schedule{}, fmt.Errorf(`%q needs a time of 1s or more, as in "@every 10m"`, text)
		}
		return services.Schedule{Text: text, Every: every}, nil
	}
	times, err := calendar.Parse(text, zone)
	if zone != time.Local {
		text += " (" + zone.String() + ")"
	}
	return services.Schedule{Text: text, Calendar: times}, err
}
