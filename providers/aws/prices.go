package aws

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/plimsoll-dev/plimsoll/internal/files/textfile"
	"github.com/plimsoll-dev/plimsoll/internal/files/yamltree"
)

// prices are per hour. A group's own price beats those of its instance types.
type prices struct {
	onDemand, spot, groups map[string]*float64
}

var instanceTypeName = regexp.MustCompile(`^[a-z][a-z0-9-]*\.[a-z0-9-]+$`)

func readPrices(path string) (prices, error) {
	if path == "" {
		return prices{}, nil
	}
	text, err := textfile.Read(path, textfile.ConfigLimit)
	if err != nil {
		return prices{}, err
	}
	p, err := parsePrices(text)
	if err != nil {
		return prices{}, fmt.Errorf("%s: %w", path, err)
	}
	return p, nil
}

func parsePrices(text []byte) (prices, error) {
	root, err := yamltree.Parse(text)
	if err != nil {
		return prices{}, err
	}
	fields := root.Fields("onDemand", "spot", "groups")
	p := prices{onDemand: typePrices(fields["onDemand"]), spot: typePrices(fields["spot"]), groups: priceTable(fields["groups"])}
	if err := root.Err(); err != nil {
		return prices{}, err
	}
	if len(p.onDemand)+len(p.spot)+len(p.groups) == 0 {
		return prices{}, errors.New("it has no prices")
	}
	return p, nil
}

// typePrices refuses a name that no instance type can have, whose price would go unused unnoticed.
func typePrices(v yamltree.Value) map[string]*float64 {
	for _, e := range v.Entries() {
		if !instanceTypeName.MatchString(e.Key) {
			e.Failf("%q is not an instance type such as m5.xlarge", e.Key)
		}
	}
	return priceTable(v)
}

func priceTable(v yamltree.Value) map[string]*float64 {
	table := map[string]*float64{}
	for _, e := range v.Entries() {
		table[e.Key] = new(e.Required().Number())
	}
	return table
}

// of is the price of the dearest type that the group may launch, or nil if any has none.
func (p prices) of(group string, o offer) *float64 {
	if own := p.groups[group]; own != nil {
		return own
	}
	dearest := 0.0
	for _, t := range o.types {
		onDemand, spot, price := p.onDemand[t.name], p.spot[t.name], 0.0
		if onDemand == nil && o.spotShare < 1 || spot == nil && o.spotShare > 0 {
			return nil
		}
		if onDemand != nil {
			price += *onDemand * (1 - o.spotShare)
		}
		if spot != nil {
			price += *spot * o.spotShare
		}
		dearest = max(dearest, price)
	}
	return &dearest
}
