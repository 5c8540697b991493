package calendar

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func mustParse(t *testing.T, text, zoneName string) *Calendar {
	t.Helper()
	zone, err := Zone(zoneName)
	if err != nil {
		t.Fatal(err)
	}
	c, err := Parse(text, zone)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestNext(t *testing.T) {
	const layout = "2006-01-02 15:04 -0700"
	for name, test := range map[string]struct {
		text, zone, from string
		want             []string
	}{
		"a skipped time comes at the change": {"30 2 * * *", "Europe/Berlin", "2027-03-27 12:00 +0100",
			[]string{"2027-03-28 03:00 +0200", "2027-03-29 02:30 +0200"}},
		"two skipped times make one run": {"0,30 2,3 * * *", "America/New_York", "2027-03-14 00:00 -0500",
			[]string{"2027-03-14 03:00 -0400", "2027-03-14 03:30 -0400", "2027-03-15 02:00 -0400"}},
		"a repeated time comes once": {"30 2 * * *", "Europe/Berlin", "2027-10-30 12:00 +0200",
			[]string{"2027-10-31 02:30 +0200", "2027-11-01 02:30 +0100"}},
		"from within the repeated hour": {"30 2 * * *", "Europe/Berlin", "2027-10-31 02:10 +0100",
			[]string{"2027-11-01 02:30 +0100"}},
		"every hour follows real time": {"30 * * * *", "Europe/Berlin", "2027-10-31 02:00 +0200",
			[]string{"2027-10-31 02:30 +0200", "2027-10-31 02:30 +0100", "2027-10-31 03:30 +0100"}},
		"a skipped midnight": {"@Daily", "America/Havana", "2027-03-13 12:00 -0500",
			[]string{"2027-03-14 01:00 -0400", "2027-03-15 00:00 -0400"}},
		"a change of half an hour": {"15 2 * * *", "australia/lord howe", "2027-10-02 12:00 +1030",
			[]string{"2027-10-03 02:30 +1100", "2027-10-04 02:15 +1100"}},
		"Sunday as 7": {" 0  9 * * 6-7 ", "utc", "2027-01-01 00:00 +0000",
			[]string{"2027-01-02 09:00 +0000", "2027-01-03 09:00 +0000", "2027-01-09 09:00 +0000"}},
		"a leap day": {"0 0 29 FEB *", "UTC", "2027-01-01 00:00 +0000",
			[]string{"2028-02-29 00:00 +0000", "2032-02-29 00:00 +0000"}},
	} {
		t.Run(name, func(t *testing.T) {
			c := mustParse(t, test.text, test.zone)
			at, err := time.Parse(layout, test.from)
			if err != nil {
				t.Fatal(err)
			}
			var got []string
			for range test.want {
				at = c.Next(at)
				got = append(got, at.Format(layout))
			}
			if !slices.Equal(got, test.want) {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func TestADailyTimeComesOnEachDayOfTheYear(t *testing.T) {
	for _, zone := range []string{"Europe/London", "America/Santiago", "Australia/Lord_Howe", "Africa/Casablanca", "Asia/Kolkata", "Pacific/Chatham"} {
		for _, text := range []string{"0 0 * * *", "30 1 * * *", "0 2 * * *", "50 2 * * *", "30 23 * * *"} {
			c := mustParse(t, text, zone)
			at := time.Date(2027, 12, 31, 23, 59, 0, 0, c.zone)
			for day := 1; day <= 366; day++ {
				if at = c.Next(at); at.YearDay() != day {
					t.Fatalf("%q in %s: run %d is at %s", text, zone, day, at)
				}
			}
		}
	}
}

func TestMistakes(t *testing.T) {
	for text, want := range map[string]string{
		"":                  "write minute, hour",
		"30 2 * *":          "found 4",
		"0 30 2 * * *":      "found 6",
		"0 24 * * *":        "above maximum (23)",
		"*/0 * * * *":       "positive number",
		"@reboot":           "@daily",
		"0 0 30 2 *":        "no day that exists",
		"TZ=UTC":            "key timezone",
		"0 0 * * wednesday": "wednesday",
	} {
		if _, err := Parse(text, time.UTC); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
