name: Table

on:
  schedule:
    - cron: "37 3 * * *" # not on the hour, when schedules run late
  workflow_dispatch:
    inputs:
      allow_lost_rows:
        description: Publish even if rows are gone
        type: boolean
        default: false

permissions: {}

# A publishing run is never cancelled; the next one waits for it.
concurrency:
  group: table

env:
  ARCHMATRIX_CONTACT: ${{ github.server_url }}/${{ github.repository }}

jobs:
  survey:
    name: Read the indexes
    runs-on: ubuntu-latest
    timeout-minutes: 90
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ github.ref }} # the branch as it is now, should this run have waited for another
          persist-credentials: false
      - name: Survey
        run: make survey ARGS="--hand-over $RUNNER_TEMP/changes"
        env:
          MIRROR: ${{ secrets.ARCHMATRIX_MIRROR }}
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        if: ${{ !cancelled() }} # that no source answered is published too
        with:
          name: shard-survey
          path: ${{ runner.temp }}/changes
          overwrite: true
          retention-days: 3

  scan:
    name: Scan shard ${{ matrix.shard }}
    needs: survey
    runs-on: ubuntu-latest
    timeout-minutes: 350
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4, 5, 6, 7, 8]
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ github.ref }}
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: shard-survey
          path: ${{ runner.temp }}/survey
      - name: Scan
        # Two archives of 6 GB are all that a runner's disk is promised to hold.
        run: >-
          make table BUDGET=all ARGS="--shard $SHARD/$SHARDS --max-time 5h15m --jobs 2
          --survey $RUNNER_TEMP/survey --hand-over $RUNNER_TEMP/changes"
        timeout-minutes: 335
        env:
          SHARD: ${{ matrix.shard }}
          SHARDS: ${{ strategy.job-total }}
          MIRROR: ${{ secrets.ARCHMATRIX_MIRROR }}
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        if: ${{ !cancelled() }} # what a failed scan had finished is still good
        with:
          name: shard-${{ matrix.shard }}
          path: ${{ runner.temp }}/changes
          overwrite: true
          retention-days: 3

  publish:
    name: Merge and commit
    needs: [survey, scan]
    if: ${{ !cancelled() }} # a failed shard loses only its own work
    runs-on: ubuntu-latest
    timeout-minutes: 45
    permissions:
      contents: write # to push data/ and reports/
    outputs:
      # Each attempt has its own name, as deploy-pages refuses two artifacts of one.
      page: ${{ steps.page.outcome == 'success' && format('page-{0}', github.run_attempt) || '' }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ github.ref }}
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: shard-*
          path: ${{ runner.temp }}/shards
      - name: Set up
        run: make install
      - name: Merge
        run: .venv/bin/archmatrix merge "$RUNNER_TEMP/shards"
      - name: Commit and push
        run: |
          gh auth setup-git
          .venv/bin/archmatrix publish --push --summary "$GITHUB_STEP_SUMMARY" ${ALLOW:+--allow-lost-rows}
        env:
          ALLOW: ${{ inputs.allow_lost_rows && 'yes' || '' }}
          GH_TOKEN: ${{ github.token }}
          GIT_AUTHOR_NAME: github-actions[bot]
          GIT_AUTHOR_EMAIL: 41898282+github-actions[bot]@users.noreply.github.com
          GIT_COMMITTER_NAME: github-actions[bot]
          GIT_COMMITTER_EMAIL: 41898282+github-actions[bot]@users.noreply.github.com
      - id: page
        uses: actions/upload-pages-artifact@fc324d3547104276b827a68afc52ff2a11cc49c9 # v5.0.0
        with:
          name: page-${{ github.run_attempt }}
          path: reports
      - name: Fail if the owner has to be told # last, so that what there is has been published
        run: .venv/bin/archmatrix health "$RUNNER_TEMP/shards"

  # A job of its own, after the commit, so that a fork without Pages still gets its table.
  deploy:
    name: Deploy the page
    needs: publish
    if: ${{ !cancelled() && needs.publish.outputs.page != '' }}
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      pages: write # to deploy
      id-token: write # to prove where the deployment comes from
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@cd2ce8fcbc39b97be8ca5fce6e763baed58fa128 # v5.0.0
        with:
          artifact_name: ${{ needs.publish.outputs.page }}
