package transport

import (
	"strings"
	"testing"
)

// These addresses are only parsed: nothing is opened.
func TestWhichAddressesMayBePlaintext(t *testing.T) {
	for address, want := range map[string]string{
		"127.0.0.1:1":         "",
		"[::1]:1":             "",
		"localhost:1":         "",
		"unix:relative.sock":  "",
		"unix:///a/b.sock":    "",
		":1":                  "--allow-plaintext",
		"0.0.0.0:1":           "--allow-plaintext",
		"192.0.2.1:1":         "--allow-plaintext",
		"localhost.invalid:1": "--allow-plaintext",
		"localhost":           "want HOST:PORT",
		"http://localhost":    "want HOST:PORT",
		"unix:":               "needs a path",
	} {
		at, err := parseAddress(address)
		if err == nil {
			err = new(Security).permit(at)
		}
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", address, err, want)
		}
	}
}
