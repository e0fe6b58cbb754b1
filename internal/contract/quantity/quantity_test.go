package quantity

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/plimsoll-dev/plimsoll/internal/testing/stall"
)

const refused = -1

// amounts are in thousandths, as Parse and then as ParseStored reads the text.
var amounts = map[string][2]int64{
	"250m":                           {250, 250},
	"1.5Ki":                          {1_536_000, 1_536_000},
	"12e-1":                          {1200, 1200},
	"1e-99":                          {1, 1},
	"-2":                             {-2000, -2000},
	"-9e18":                          {-Max, -Max},
	"2E":                             {Max, Max},
	"1Ei":                            {Max, Max},
	"1e99":                           {Max, Max},
	"1e999999999":                    {refused, Max},
	"1234567890123456789e999999999":  {refused, Max},
	strings.Repeat("9", 1000) + "k":  {refused, Max},
	"1e-999999999":                   {refused, refused},
	"1E-999999999":                   {refused, refused},
	"1e-0000999999999":               {refused, refused},
	"1e3294967297":                   {refused, Max}, // Kubernetes wraps this exponent round to -999999999.
	"1e-99999999999999999999":        {refused, refused},
	"0." + strings.Repeat("1", 1000): {refused, refused},
	"Inf":                            {refused, refused},
	"":                               {refused, refused},
}

func TestAmounts(t *testing.T) {
	stall.Limit(t)
	for text, want := range amounts {
		got := [2]int64{refused, refused}
		for i, parse := range []func(string) (resource.Quantity, error){Parse, ParseStored} {
			if q, err := parse(text); err == nil {
				got[i] = Amount(q, resource.Milli)
			}
		}
		if got != want {
			t.Errorf("%.40s is %d, want %d", text, got, want)
		}
	}
}

func TestWhatTheAPIServerStoresCanBeAddedUp(t *testing.T) {
	stall.Limit(t)
	for text, want := range map[string]int64{"1e999999999": Max, "0e999999999": 1, "0e-9": 1, "7": 8} {
		sum, _ := Bounded(resource.MustParse(text))
		if sum.Add(resource.MustParse("1")); Amount(sum, 0) != want {
			t.Errorf("%s + 1 is %d, want %d", text, Amount(sum, 0), want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for text := range amounts {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		stall.Limit(t)
		q, err := ParseStored(text)
		if err != nil {
			return
		}
		whole, milli := Amount(q, 0), Amount(q, resource.Milli)
		if sign := int64(q.Sign()); sign*whole < sign*sign || sign*milli < sign*whole || sign*milli > Max {
			t.Errorf("it is %d, or %d thousandths", whole, milli)
		}
	})
}
