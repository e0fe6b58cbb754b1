package transport

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"syscall"
)

// Listen opens address for a [Server] with the same security, if the plaintext rule allows.
func Listen(ctx context.Context, address string, security Security) (net.Listener, error) {
	at, err := parseAddress(address)
	if err != nil {
		return nil, err
	}
	if err := security.permit(at); err != nil {
		return nil, err
	}
	if at.network == "unix" && abandonedSocket(ctx, at.address) {
		if err := os.Remove(at.address); err != nil {
			return nil, err
		}
	}
	return new(net.ListenConfig).Listen(ctx, at.network, at.address)
}

// abandonedSocket reports whether path is a socket that a killed process left behind.
func abandonedSocket(ctx context.Context, path string) bool {
	if info, err := os.Lstat(path); err != nil || info.Mode()&fs.ModeSocket == 0 {
		return false
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", path)
	if err == nil {
		_ = conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}
