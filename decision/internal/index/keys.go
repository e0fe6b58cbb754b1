package index

import (
	"cmp"
	"encoding/binary"
	"slices"

	"google.golang.org/protobuf/proto"

	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// keyWriter spells values as bytes that are equal exactly when the values are. It reuses its
// buffers, since it runs once for every pod.
type keyWriter struct {
	buffer []byte
	pairs  [][2]string
	names  []string
}

// MessageKey is equal for equal messages.
func MessageKey(message proto.Message) string {
	return string(appendMessage(nil, message))
}

func appendMessage(buffer []byte, message proto.Message) []byte {
	// The only error is invalid UTF-8, and the bytes are then still written.
	buffer, _ = proto.MarshalOptions{Deterministic: true}.MarshalAppend(buffer, message)
	return buffer
}

func (w *keyWriter) schedulingSpec(spec *pb.PodSpec) []byte {
	w.buffer = w.buffer[:0]
	requests := spec.GetRequests()
	w.number(requests.GetMilliCpu())
	w.number(requests.GetMemory())
	w.number(int64(len(requests.GetOther())))
	if other := requests.GetOther(); len(other) > 0 {
		w.names = w.names[:0]
		for name := range other {
			w.names = append(w.names, name)
		}
		slices.Sort(w.names)
		for _, name := range w.names {
			w.text(name)
			w.number(other[name])
		}
	}
	w.number(int64(spec.GetPriority()))
	w.text(spec.GetSchedulerName())
	start := len(w.buffer)
	w.buffer = append(w.buffer, 0, 0, 0, 0)
	if spec.GetNeverPreempts() {
		// Ledgers hold hashes of these bytes, so the mark goes in a bit of the length that is otherwise zero.
		w.buffer[start+3] = 1 << 7
	}
	if constraints := spec.GetConstraints(); constraints != nil {
		w.buffer = appendMessage(w.buffer, constraints)
		length := w.buffer[start:]
		binary.LittleEndian.PutUint32(length, binary.LittleEndian.Uint32(length)|uint32(len(length)))
	}
	return w.buffer
}

// replicaGroup returns the key of the pod's replica group, which starts with the key of its scheduling spec.
func (w *keyWriter) replicaGroup(pod *pb.Pod) (key []byte, specLength int) {
	specLength = len(w.schedulingSpec(pod.GetSpec()))
	w.text(pod.GetNamespace())
	w.text(pod.GetOwnerKind())
	w.text(pod.GetOwnerName())
	w.table(pod.GetLabels(), "")
	w.table(pod.GetAnnotations(), "")
	w.number(int64(len(pod.GetLocalVolumes())))
	for _, volume := range pod.GetLocalVolumes() {
		w.text(volume)
	}
	if pod.GetMirror() {
		w.number(1)
	}
	return w.buffer, specLength
}

func (w *keyWriter) labelProfile(labels map[string]string, except string) string {
	w.buffer = w.buffer[:0]
	w.table(labels, except)
	return string(w.buffer)
}

func (w *keyWriter) table(entries map[string]string, except string) {
	w.pairs = w.pairs[:0]
	if len(entries) > 0 {
		for key, value := range entries {
			if key != except {
				w.pairs = append(w.pairs, [2]string{key, value})
			}
		}
	}
	if len(w.pairs) > 1 {
		slices.SortFunc(w.pairs, func(a, b [2]string) int { return cmp.Compare(a[0], b[0]) })
	}
	w.number(int64(len(w.pairs)))
	for _, pair := range w.pairs {
		w.text(pair[0])
		w.text(pair[1])
	}
}

func (w *keyWriter) number(n int64) { w.buffer = binary.AppendUvarint(w.buffer, uint64(n)) }

func (w *keyWriter) text(s string) {
	w.number(int64(len(s)))
	w.buffer = append(w.buffer, s...)
}
