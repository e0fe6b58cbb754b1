// Package callcodes reads the status of a provider call by the table in provider.proto.
package callcodes

import "google.golang.org/grpc/codes"

// Refused reports whether the attempt certainly took no effect. After any other error it may have.
func Refused(code codes.Code) bool {
	switch code {
	case codes.OutOfRange, codes.ResourceExhausted, codes.NotFound, codes.InvalidArgument,
		codes.PermissionDenied, codes.Unauthenticated, codes.Unimplemented:
		return true
	default:
		return Stale(code)
	}
}

// Stale reports whether the call was refused only for being out of date, which is no fault of the group.
func Stale(code codes.Code) bool { return code == codes.Aborted || code == codes.FailedPrecondition }
