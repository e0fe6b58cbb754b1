package ledger

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// worthSharing is the fewest bytes of names or labels that are written once and referred to. Less is
// left in place, where every release can read it.
const worthSharing = 256

// Pack returns the ledger with what it repeats written once: long lists of groups, and the labels
// that a group's templates have in common. [Unpack] undoes it. The given ledger is not changed, and
// the two share memory.
func Pack(l *pb.Ledger) *pb.Ledger {
	packed := Shallow(l)
	packed.Groups = make([]*pb.GroupRecord, len(l.GetGroups()))
	for i, record := range l.GetGroups() {
		packed.Groups[i] = packTemplates(record)
	}
	packed.Purchases, packed.GroupLists = packPurchases(l)
	return packed
}

// Unpack spells out, in place, what [Pack] wrote once. Purchases then share their lists of groups,
// which must not be changed.
func Unpack(l *pb.Ledger) {
	for _, purchase := range l.GetPurchases() {
		purchase.Groups, purchase.GroupList = groupsOf(l, purchase), 0
	}
	l.GroupLists = nil
	for _, record := range l.GetGroups() {
		if record.GetLearned() != nil {
			record.Expected = unshare(record.GetExpected(), record.GetLearned())
		}
		if learning := record.GetLearning(); learning != nil {
			learning.Described = unshare(learning.GetDescribed(), cmp.Or(record.GetLearned(), record.GetExpected()))
		}
	}
}

// Shallow returns a message with the same fields, which shares their memory.
func Shallow[M proto.Message](message M) M {
	from := message.ProtoReflect()
	to := from.New()
	from.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		to.Set(field, value)
		return true
	})
	to.SetUnknown(from.GetUnknown())
	return to.Interface().(M)
}

func groupsOf(l *pb.Ledger, purchase *pb.Purchase) []string {
	if n := int64(purchase.GetGroupList()); n > 0 && n <= int64(len(l.GetGroupLists())) {
		return slices.Clip(l.GetGroupLists()[n-1].GetNames())
	}
	return purchase.GetGroups()
}

// ListID tells one slice of names from another without reading it. Thousands of purchases may hold
// the very same one.
type ListID struct {
	first  *string
	length int
}

// IDOf returns the slice's ListID.
func IDOf(names []string) ListID {
	if len(names) == 0 {
		return ListID{}
	}
	return ListID{&names[0], len(names)}
}

func packPurchases(l *pb.Ledger) (purchases []*pb.Purchase, lists []*pb.GroupList) {
	bySlice, byText := map[ListID]uint32{}, map[string]uint32{}
	numberOf := func(names []string) uint32 {
		number, known := bySlice[IDOf(names)]
		if known {
			return number
		}
		if text := strings.Join(names, "\xff"); len(text) >= worthSharing {
			if byText[text] == 0 {
				lists = append(lists, &pb.GroupList{Names: names})
				byText[text] = uint32(len(lists))
			}
			number = byText[text]
		}
		bySlice[IDOf(names)] = number
		return number
	}
	for _, purchase := range l.GetPurchases() {
		names := groupsOf(l, purchase)
		if number := numberOf(names); number > 0 || purchase.GetGroupList() > 0 {
			purchase = Shallow(purchase)
			purchase.Groups, purchase.GroupList = names, number
			// By its first group, a server that knows no lists still holds the pods back.
			if number > 0 && len(names[0]) < worthSharing {
				purchase.Groups = names[:1:1]
			} else if number > 0 {
				purchase.Groups = nil
			}
		}
		purchases = append(purchases, purchase)
	}
	return purchases, lists
}

// packTemplates leaves the first template whole, as that is the one which the first release reads.
func packTemplates(record *pb.GroupRecord) *pb.GroupRecord {
	base := cmp.Or(record.GetLearned(), record.GetExpected())
	expected, described := record.GetExpected(), share(record.GetLearning().GetDescribed(), base)
	if record.GetLearned() != nil {
		expected = share(expected, base)
	}
	if expected == record.GetExpected() && described == record.GetLearning().GetDescribed() {
		return record
	}
	packed := Shallow(record)
	packed.Expected = expected
	if described != nil {
		packed.Learning = Shallow(record.GetLearning())
		packed.Learning.Described = described
	}
	return packed
}

// share returns the template without the labels that the base has too, or itself if they are few.
func share(t, base *pb.NodeTemplate) *pb.NodeTemplate {
	common := func(key string) bool {
		text, set := t.GetLabels()[key]
		other, both := base.GetLabels()[key]
		return set && both && text == other
	}
	saved := 0
	for key, text := range t.GetLabels() {
		if common(key) {
			saved += len(key) + len(text)
		}
	}
	if saved < worthSharing || t.GetSharedLabels() != nil {
		return t
	}
	keys, hash := labelKeys(base)
	packed := Shallow(t)
	packed.Labels = maps.Clone(t.GetLabels())
	packed.SharedLabels = &pb.SharedLabels{Base: hash, Picked: make([]byte, (len(keys)+7)/8)}
	for i, key := range keys {
		if common(key) {
			packed.SharedLabels.Picked[i/8] |= 1 << (i % 8)
			delete(packed.Labels, key)
		}
	}
	return packed
}

// unshare returns nil if the base has changed, as it does under a server that knows no shared labels.
func unshare(t, base *pb.NodeTemplate) *pb.NodeTemplate {
	shared := t.GetSharedLabels()
	if shared == nil {
		return t
	}
	keys, hash := labelKeys(base)
	if hash != shared.GetBase() || len(shared.GetPicked()) != (len(keys)+7)/8 {
		return nil
	}
	labels := make(map[string]string, len(keys))
	for i, key := range keys {
		if shared.GetPicked()[i/8]&(1<<(i%8)) != 0 {
			labels[key] = base.GetLabels()[key]
		}
	}
	maps.Copy(labels, t.GetLabels())
	t.Labels, t.SharedLabels = labels, nil
	return t
}

// labelKeys returns the keys of the template's labels in order, and a hash of the labels.
func labelKeys(t *pb.NodeTemplate) (keys []string, hash uint64) {
	keys = slices.Sorted(maps.Keys(t.GetLabels()))
	var text strings.Builder
	for _, key := range keys {
		text.WriteString(key + "\xff" + t.GetLabels()[key] + "\xff")
	}
	return keys, Hash(text.String())
}
