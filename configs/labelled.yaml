# Does GPT-2 track the labels of a text, of its spans or of a chat? (yours: --data.path)
pipeline: tracking
source: labelled
model:
  name: openai-community/gpt2
data:
  tokens: 30000
