package trace

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/plimsoll-dev/plimsoll/internal/contract/quantity"
)

// maxAmount keeps the sum of any trace's requests within an int64.
const maxAmount = 1 << 42

var (
	// A number may have a decimal comma, and a unit after it.
	numberAndUnit = regexp.MustCompile(`^\+?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,2})? ?([a-zA-Z]*)$`)
	mayBeGrouped  = regexp.MustCompile(`^[1-9]\d{0,2}[.,]\d{3}$`)
	spaceGrouped  = regexp.MustCompile(`^[1-9]\d{0,2}(?:[ \x{a0}\x{202f}]\d{3})+\b`)
	clockSpan     = regexp.MustCompile(`^(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)$`)

	errNotNumber = errors.New("is not a number from zero up, written without thousands separators")
	errAmbiguous = errors.New("could be thousands or a fraction: write it without a thousands separator, or with two or four decimals")
	errTooLarge  = errors.New("is too large")
)

// numbers reads cells as the file's spreadsheet wrote them.
type numbers struct {
	// dotMayGroup is set for the locales that separate cells by semicolons.
	dotMayGroup bool
}

func (n numbers) withUnit(cell string) (value float64, unit string, err error) {
	// Spaces between thousands, unlike points and commas, can be read in one way only.
	if grouped := spaceGrouped.FindString(cell); grouped != "" {
		cell = strings.Join(strings.Fields(grouped), "") + cell[len(grouped):]
	}
	parts := numberAndUnit.FindStringSubmatch(cell)
	if parts == nil {
		return 0, "", errNotNumber
	}
	if mayBeGrouped.MatchString(parts[1]) && (n.dotMayGroup || strings.Contains(parts[1], ",")) {
		return 0, "", errAmbiguous
	}
	if value, err = strconv.ParseFloat(strings.Replace(parts[1], ",", ".", 1)+parts[2], 64); err != nil {
		return 0, "", errTooLarge
	}
	return value, parts[3], nil
}

func (n numbers) plain(cell string) (float64, error) {
	value, unit, err := n.withUnit(cell)
	if unit != "" {
		return 0, errNotNumber
	}
	return value, err
}

func (n numbers) scaled(cell string, scale float64) (int64, error) {
	value, err := n.plain(cell)
	if err != nil {
		return 0, err
	}
	return amount(value * scale)
}

func (n numbers) whole(cell string) (int64, error) {
	value, err := n.plain(cell)
	if err != nil {
		return 0, err
	}
	if value != math.Trunc(value) {
		return 0, errors.New("is not a whole number")
	}
	return amount(value)
}

// quantity reads a number with one of Kubernetes' suffixes, or none.
func (n numbers) quantity(cell string, scale float64) (int64, error) {
	value, suffix, err := n.withUnit(cell)
	if err != nil {
		return 0, err
	}
	unit, err := quantity.Parse("1" + suffix)
	if err != nil {
		return 0, errors.New("is not a Kubernetes quantity, such as 2, 500m, 512Mi or 4G")
	}
	return amount(value * unit.AsApproximateFloat64() * scale)
}

func amount(value float64) (int64, error) {
	if value > maxAmount {
		return 0, errTooLarge
	}
	if value > 0 {
		value = max(value, 1)
	}
	return int64(math.Round(value)), nil
}

func (n numbers) span(cell string) (time.Duration, error) {
	seconds, err := n.seconds(cell)
	if err != nil {
		return 0, err
	}
	if seconds > maxTime.Seconds() {
		return 0, errors.New("is over ten years")
	}
	return time.Duration(math.Round(seconds*1000)) * time.Millisecond, nil
}

func (n numbers) seconds(cell string) (float64, error) {
	seconds, err := n.plain(cell)
	if !errors.Is(err, errNotNumber) {
		return seconds, err
	}
	if span, err := time.ParseDuration(clockSpan.ReplaceAllString(cell, "${1}h${2}m${3}s")); err == nil && span >= 0 {
		return span.Seconds(), nil
	}
	return 0, errors.New("is not a time from zero up, such as 5400 (seconds), 1h30m or 1:30:00")
}

// moment reads a span or a date. Unix times are spans like any other, since a trace is counted
// from its first arrival.
func (n numbers) moment(cell string) (moment, error) {
	const year3000 = 32_503_680_000
	seconds, err := n.seconds(cell)
	switch {
	case errors.Is(err, errAmbiguous):
		return moment{}, err
	case err == nil && seconds > year3000:
		return moment{}, errors.New("is too large for a number of seconds")
	case err == nil:
		// A spreadsheet counts days from 1900, and these are the years 2009 to 2050.
		_, notBare := n.plain(cell)
		serial := notBare == nil && seconds >= 40_000 && seconds <= 55_000
		return moment{Time: time.UnixMilli(int64(math.Round(seconds * 1000))), mayBeSerial: serial}, nil
	}
	// These are the layouts in which day and month cannot be mistaken for each other.
	for _, day := range []string{"2006-01-02T", "2006-01-02 ", "2006/1/2 ", "2.1.2006 ", "2 Jan 2006 "} {
		for _, clock := range []string{"15:04:05Z07:00", "15:04:05", "15:04"} {
			if date, err := time.Parse(day+clock, cell); err == nil && date.Year() >= 1970 {
				return moment{Time: date.UTC(), dated: true}, nil
			}
		}
	}
	return moment{}, errors.New("is not a time such as 5400 (seconds), 1h30m or 1:30:00, nor a date written as 2026-01-31 09:30:00")
}
