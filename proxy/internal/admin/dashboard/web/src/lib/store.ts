import { useEffect, useState } from "preact/hooks";

/** An observable value. */
export class Store<T> {
  private readonly subscribers = new Set<(value: T) => void>();

  constructor(public value: T) {}

  set(value: T): void {
    this.value = value;
    for (const subscriber of this.subscribers) subscriber(value);
  }

  subscribe(subscriber: (value: T) => void): () => void {
    this.subscribers.add(subscriber);
    subscriber(this.value);
    return () => this.subscribers.delete(subscriber);
  }
}

export function useStore<T>(store: Store<T>): T {
  const [value, setValue] = useState(store.value);
  useEffect(() => store.subscribe(setValue), [store]);
  return value;
}

/** Returns a store that is persisted in storage under key. */
export function createPersistentStore(storage: Storage, key: string, defaultValue: string): Store<string> {
  const store = new Store(storage.getItem(key) ?? defaultValue);
  store.subscribe((value) => (value === defaultValue ? storage.removeItem(key) : storage.setItem(key, value)));
  return store;
}
