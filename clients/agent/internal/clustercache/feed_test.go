package clustercache

import (
	"slices"
	"testing"

	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

func TestAKindIsNotWatchedWhileAPartOfItIsMissing(t *testing.T) {
	large := &object{encoded: make([]byte, chunkBytes)}
	batch := Batch{
		objects:   []*object{large, large, large},
		unwatched: []pb.Kind{pb.Kind_KIND_CLAIM}, watched: []pb.Kind{pb.Kind_KIND_VOLUME},
	}
	var unwatched, watched []int
	for chunk := range batch.Chunks() {
		unwatched, watched = append(unwatched, len(chunk.GetUnwatchedKinds())), append(watched, len(chunk.GetWatchedKinds()))
	}
	if !slices.Equal(unwatched, []int{1, 0, 0}) || !slices.Equal(watched, []int{0, 0, 1}) {
		t.Errorf("the chunks name %v kinds as unwatched and %v as watched", unwatched, watched)
	}
}
