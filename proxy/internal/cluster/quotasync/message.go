package quotasync

import "encoding/json"

// A reportMessage goes from a node to the leader. One without topics is a heartbeat.
type reportMessage struct {
	Node string `json:"node"`
	// IsFull means that Topics has all of the node's topics, and replaces the earlier ones.
	IsFull bool `json:"full,omitempty"`
	// IsStopping means that the node has no requests left, and frees its shares.
	IsStopping bool                   `json:"stopping,omitempty"`
	Topics     map[string]topicReport `json:"topics,omitempty"`
}

type topicReport struct {
	IsActive    bool            `json:"active,omitempty"`
	IsUnchanged bool            `json:"unchanged,omitempty"`    // The previous Report still applies.
	FormerNames []string        `json:"former_names,omitempty"` // In full messages only.
	Report      json.RawMessage `json:"report"`
}

// A planMessage goes from the leader to one node.
type planMessage struct {
	NodeCount int `json:"node_count"` // 0 while the leader may not know all nodes.
	NodeIndex int `json:"node_index"`
	// Topics has the topics that are active on any node, for which the leader expects
	// a report in every round. A plan may be null.
	Topics map[string]json.RawMessage `json:"topics"`
}

// encodeJSON returns nil for a value that JSON cannot represent, such as NaN.
// Receivers treat that as a missing report or plan.
func encodeJSON(value any) json.RawMessage {
	encoded, _ := json.Marshal(value)
	return encoded
}

// decodeJSON reports false for a value that is missing, null or of another type.
func decodeJSON[T any](encoded []byte) (value T, ok bool) {
	ok = string(encoded) != "null" && json.Unmarshal(encoded, &value) == nil
	return value, ok
}
