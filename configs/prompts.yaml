# Does GPT-2 track which hidden prompt a text was written after? (yours: --prompts.states)
pipeline: tracking
source: prompts  # by default "This post is about cooking.", and the same for law and football
model:
  name: openai-community/gpt2
data:
  tokens: 20000
  context: 25
patching:
  trials: 150
