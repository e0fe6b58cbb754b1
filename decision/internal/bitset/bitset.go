// Package bitset has sets of small numbers.
package bitset

import (
	"encoding/binary"
	"iter"
	"math/bits"
	"slices"
)

// Set holds numbers below the size that it was made with. Sets that meet must be of one size.
type Set []uint64

// New returns an empty set, which is never nil.
func New(size int) Set { return make(Set, size/64+1) }

// Full returns the set of all the numbers below the size.
func Full(size int) Set {
	s := New(size)
	for n := range size {
		s.Add(n)
	}
	return s
}

// Clone returns a copy.
func (s Set) Clone() Set { return slices.Clone(s) }

// Has reports whether n is a member.
func (s Set) Has(n int) bool { return s[n>>6]&(1<<(n&63)) != 0 }

// Add makes n a member.
func (s Set) Add(n int) { s[n>>6] |= 1 << (n & 63) }

// Delete takes n out.
func (s Set) Delete(n int) { s[n>>6] &^= 1 << (n & 63) }

// Keep takes out what the other lacks. Like Join and Drop, it changes the set and returns it.
func (s Set) Keep(other Set) Set {
	for i, word := range other {
		s[i] &= word
	}
	return s
}

// Join adds the other's members.
func (s Set) Join(other Set) Set {
	for i, word := range other {
		s[i] |= word
	}
	return s
}

// Drop takes the other's members out.
func (s Set) Drop(other Set) Set {
	for i, word := range other {
		s[i] &^= word
	}
	return s
}

// Meets reports whether the two have a member in common.
func (s Set) Meets(other Set) bool {
	for i, word := range other {
		if s[i]&word != 0 {
			return true
		}
	}
	return false
}

// Common counts the members that both have.
func (s Set) Common(other Set) (count int) {
	for i, word := range other {
		count += bits.OnesCount64(s[i] & word)
	}
	return count
}

// Len counts the members.
func (s Set) Len() int { return s.Common(s) }

// Empty reports whether there are none.
func (s Set) Empty() bool { return !s.Meets(s) }

// All yields the members in order. It passes over those that the loop takes out ahead of itself.
func (s Set) All() iter.Seq[int] { return s.From(0) }

// From is All for the members that are at least so large.
func (s Set) From(least int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, below := least>>6, uint64(1)<<(least&63)-1; i < len(s); i, below = i+1, 0 {
			for word := s[i] &^ below; word != 0; word = word & (word - 1) & s[i] {
				if !yield(i<<6 + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}

// Key is equal for equal sets.
func (s Set) Key() string {
	key := make([]byte, 0, 8*len(s))
	for _, word := range s {
		key = binary.LittleEndian.AppendUint64(key, word)
	}
	return string(key)
}
