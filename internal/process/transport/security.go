// Package transport opens every gRPC link in the same way: mutual TLS with certificates that are
// reloaded on change, or plaintext where that is safe or asked for. It also serves the HTTP
// endpoints for metrics and probes.
//
// An address is HOST:PORT or unix:PATH.
package transport

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"

	"github.com/spf13/pflag"
)

// Security is how one end of a link is protected. With no files the link is plaintext.
type Security struct {
	CertFile string
	KeyFile  string
	// CAFile holds the authorities that the other end's certificate must come from.
	CAFile string
	// ServerName is the name that a client expects of the server, if not the address's host.
	ServerName string
	// AllowPlaintext permits plaintext beyond loopback and Unix sockets.
	AllowPlaintext bool
	// Reloader, if set, is told when the files can no longer be loaded.
	Reloader *Reloader

	flagPrefix string
}

// AddServerFlags registers --tls-cert-file, --tls-key-file, --tls-ca-file and --allow-plaintext.
func (s *Security) AddServerFlags(flags *pflag.FlagSet) {
	s.addFlags(flags, "", "clients")
}

// AddClientFlags registers the flags of AddServerFlags and --tls-server-name, each after prefix,
// which is empty or like "provider-". The peer is for the help text, such as "the server".
func (s *Security) AddClientFlags(flags *pflag.FlagSet, prefix, peer string) {
	s.addFlags(flags, prefix, peer)
	flags.StringVar(&s.ServerName, prefix+"tls-server-name", "",
		"name that the certificate of "+peer+" must have, if not the host in the address")
}

func (s *Security) addFlags(flags *pflag.FlagSet, prefix, peer string) {
	s.flagPrefix = prefix
	flags.StringVar(&s.CertFile, prefix+"tls-cert-file", "", "PEM certificate to show to "+peer+"; reloaded on change")
	flags.StringVar(&s.KeyFile, prefix+"tls-key-file", "", "PEM private key of --"+prefix+"tls-cert-file")
	flags.StringVar(&s.CAFile, prefix+"tls-ca-file", "", "PEM authorities that may vouch for "+peer)
	flags.BoolVar(&s.AllowPlaintext, prefix+"allow-plaintext", false,
		"talk to "+peer+" with no encryption or authentication beyond loopback and Unix sockets")
}

// TLS reports whether the link is meant to use TLS.
func (s *Security) TLS() bool {
	return s.CertFile != "" || s.KeyFile != "" || s.CAFile != ""
}

// permit applies the plaintext rule.
func (s *Security) permit(at endpoint) error {
	if s.TLS() || s.AllowPlaintext || at.local {
		return nil
	}
	return fmt.Errorf("%s is neither loopback nor a Unix socket: give %s, or --%sallow-plaintext",
		at.address, s.fileFlags(), s.flagPrefix)
}

func (s *Security) fileFlags() string {
	return fmt.Sprintf("--%[1]stls-cert-file, --%[1]stls-key-file and --%[1]stls-ca-file", s.flagPrefix)
}

type endpoint struct {
	network, address string
	// local is set when the traffic cannot leave the machine.
	local bool
}

func parseAddress(address string) (endpoint, error) {
	if path, ok := strings.CutPrefix(address, "unix:"); ok {
		path = strings.TrimPrefix(path, "//")
		if path == "" {
			return endpoint{}, errors.New("a unix: address needs a path")
		}
		return endpoint{network: "unix", address: path, local: true}, nil
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil || port == "" || strings.Contains(address, "/") {
		return endpoint{}, fmt.Errorf("address %q: want HOST:PORT or unix:PATH", address)
	}
	ip, err := netip.ParseAddr(host)
	return endpoint{network: "tcp", address: address, local: host == "localhost" || err == nil && ip.IsLoopback()}, nil
}
